name: mcplint
description: Judge MCP traffic against the specification, with annotations and a job summary
branding:
  icon: check-circle
  color: green

inputs:
  args:
    description: >-
      What follows `mcplint`, beginning with lint, run, proxy, probe or exam. Quotes group words, and no shell reads them.
      Left out, mcplint is only put on the PATH.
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
    - id: source
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh" identify'
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/mcplint/bin
        key: ${{ steps.source.outputs.key }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/install.sh" install'
    # Saved now, since a job that fails on its findings would save nothing at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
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
