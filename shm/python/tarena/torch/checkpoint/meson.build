checkpoint_files = [
  '__init__.py',
  '_format.py',
  '_items.py',
  '_planner.py',
  '_reader.py',
  '_writer.py',
]
python.install_sources(
  checkpoint_files,
  subdir: 'tarena/torch/checkpoint',
  install_tag: 'python-runtime',
)

foreach name : checkpoint_files
  custom_target('dcp' + name, input: name, output: name, command: copy, build_by_default: true)
endforeach
