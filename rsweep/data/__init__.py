"""From users' files to an index of samples, and to blocks of inputs on demand."""
