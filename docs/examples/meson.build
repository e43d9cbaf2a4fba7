executable('trainer', 'trainer.c', dependencies: tarena_dep)
