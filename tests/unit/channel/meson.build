foreach name : ['port']
  test(
    'channel/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [shm_dep, testing_dep]),
    suite: ['unit', 'threads'],
    timeout: 300,
  )
endforeach
