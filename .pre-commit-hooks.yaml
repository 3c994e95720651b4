# These hooks run the mcplint on your PATH, so that a server starts in your project's own environment.
- id: mcplint-lock
  name: mcplint lock --check
  description: Fail if the server differs from mcplint.lock. Give `--` and the server's command in args.
  entry: mcplint lock --check
  language: system
  pass_filenames: false

- id: mcplint-doctor
  name: mcplint doctor
  description: Fail if the server does not start, or a host would drop a tool. Give `--` and its command in args.
  entry: mcplint doctor
  language: system
  pass_filenames: false

- id: mcplint-lint
  name: mcplint lint
  description: Judge the recordings that changed.
  entry: mcplint lint
  language: system
  files: \.mcp\.(har|json|jsonl|log|txt)$
  require_serial: true
