"""The priors of the Gaussian process: a file for each model. docs/method.md gives the reasons."""
