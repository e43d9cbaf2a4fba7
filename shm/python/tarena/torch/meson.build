torch_files = [
  '__init__.py',
  '_arrays.py',
  '_launch.py',
]
python.install_sources(torch_files, subdir: 'tarena/torch', install_tag: 'python-runtime')

foreach name : torch_files
  custom_target('torch' + name, input: name, output: name, command: copy, build_by_default: true)
endforeach
