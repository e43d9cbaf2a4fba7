subdir('kernels')
subdir('cli')
