- id: reflexi
  name: reflexi
  description: Checks the staged code, and suggests a tested patch for what it breaks.
  entry: reflexi hook run
  # `language: python` would compile llama.cpp during a commit, and hide the project's interpreter.
  language: system
  pass_filenames: false
  always_run: true
  require_serial: true
  verbose: true
  stages: [pre-commit]
