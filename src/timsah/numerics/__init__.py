"""Arrays only: the kernels, the sums and their merge, factorisation and rank."""
