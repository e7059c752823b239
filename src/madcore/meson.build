openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
checked = get_option('checked') ? 'True' : 'False'

cython_args = [
  '--shared=madcore._shared',
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xboundscheck=' + checked,
  '-Xinitializedcheck=' + checked,
  '-I' + meson.project_source_root() / 'src',
]
# Fused multiply-adds would make sums differ between instruction sets.
cc = meson.get_compiler('c')
c_args = cc.get_supported_arguments('-ffp-contract=off')
subdir('_loops')

# One copy of Cython's memoryview code, instead of one in each module.
py.extension_module(
  '_shared',
  custom_target(
    output: '_shared.c',
    command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
  ),
  subdir: 'madcore',
  install: true,
)

folders = {
  '.': ['runtime', 'voting'],
  '_compression': ['growth', 'refit', 'synthesis', 'trim'],
  '_forest': ['binned', 'kernel', 'traversal', 'trees'],
  '_members': ['gather', 'mixing', 'nearest', 'prints', 'replay', 'routing'],
  '_network': ['objective'],
  '_records': ['finishing', 'operations', 'plain_text', 'preparing', 'reading'],
  '_selection': ['columns', 'likelihood', 'ordering', 'residuals', 'search'],
  '_voting': ['gram', 'labels', 'lasso', 'margin', 'tally'],
}

foreach folder, modules : folders
  home = folder == '.' ? 'madcore' : 'madcore' / folder
  py.install_sources(folder / '__init__.py', subdir: home)
  foreach name : modules
    py.extension_module(
      name,
      folder / name + '.pyx',
      cython_args: cython_args,
      c_args: c_args,
      include_directories: include_directories('.', folder),
      dependencies: name == 'runtime' ? [openmp, loops] : openmp,
      subdir: home,
      install: true,
    )
    py.install_sources(folder / name + '.pyi', subdir: home)
  endforeach
endforeach

py.install_sources('py.typed', 'voting.pxd', subdir: 'madcore')
