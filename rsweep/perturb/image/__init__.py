"""Image perturbations whose levels are continuous and in natural units."""
