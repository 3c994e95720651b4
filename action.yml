name: mcplint
description: Judge MCP traffic against the specification, with annotations and a job summary
branding:
  icon: check-circle
  color: green

inputs:
  args:
    description: >-
      What follows `mcplint`, beginning with lint, run, proxy, doctor, call, probe, replay, exam, lock or diff.
      Quotes group words, and no shell reads them. Left out, mcplint is only put on the PATH.
    default: ""
  package:
    description: >-
      The path or URL of a wheel from packaging/build, or a folder of wheels. Left out, mcplint is compiled from source.
    default: ""
  working-directory:
    description: The folder to run in
    default: "."

outputs:
  exit-code:
    description: 0 clean, 1 findings, 2 the job could not be done, 3 the command failed
    value: ${{ steps.run.outputs.exit-code }}
  report:
    description: The path of the JSON report, if one was written
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - if: inputs.package != ''
      shell: bash
      env:
        INPUT_PACKAGE: ${{ inputs.package }}
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh" unpack'
    - id: source
      if: inputs.package == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh" identify'
    - id: cache
      if: inputs.package == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/mcplint/bin
        key: ${{ steps.source.outputs.key }}
    - if: inputs.package == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh" install'
    # Saved now, since a job that fails on its findings would save nothing at its end.
    - if: inputs.package == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/mcplint/bin
        key: ${{ steps.source.outputs.key }}
    - id: run
      if: inputs.args != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/.github/action/run.sh"'
