python = import('python').find_installation(pure: false, required: get_option('python'))
if not python.found()
  subdir_done()
endif

numpy_include = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: false)
if numpy_include.returncode() != 0
  if get_option('python').enabled()
    error('The Python package needs NumPy for ' + python.full_path())
  endif
  subdir_done()
endif
numpy_dep = declare_dependency(compile_args: ['-isystem' + numpy_include.stdout().strip()])

subdir('native')
subdir('tarena')
