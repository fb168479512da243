"""The 19 corruptions of ImageNet-C (Hendrycks and Dietterich, 2019), batched, and their reference."""
