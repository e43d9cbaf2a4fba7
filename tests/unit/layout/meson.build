foreach name : ['box', 'piece', 'reach', 'selection', 'shard_index']
  test(
    'layout/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [shm_dep, testing_dep]),
    suite: 'unit',
    timeout: 300,
  )
endforeach

foreach name : ['mesh', 'ragged']
  test(
    'layout/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [tarena_dep, testing_dep]),
    suite: 'unit',
    timeout: 300,
  )
endforeach
