foreach name : ['containers', 'text']
  test(
    'base/' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [shm_dep, testing_dep]),
    suite: 'unit',
    timeout: 300,
  )
endforeach
