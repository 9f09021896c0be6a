name: selfrelease
description: Installs selfrelease from this action's own files, with its sandbox and a git identity.

inputs:
  sandbox:
    description: Whether this job runs cases, and so needs bubblewrap.
    default: "true"

runs:
  using: composite
  steps:
    - name: Install the sandbox
      if: inputs.sandbox == 'true'
      shell: bash
      run: |
        sudo apt-get update -q && sudo apt-get install -y -q bubblewrap
        # Ubuntu 24.04 restricts user namespaces. Older systems lack the setting.
        sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
    - name: Install selfrelease
      shell: bash
      run: | # zizmor: ignore[github-env] the folder is our own
        python3 -m venv "$RUNNER_TEMP/selfrelease"
        "$RUNNER_TEMP/selfrelease/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        mkdir -p "$RUNNER_TEMP/selfrelease/on-path"
        ln -sf ../bin/selfrelease "$RUNNER_TEMP/selfrelease/on-path/"
        echo "$RUNNER_TEMP/selfrelease/on-path" >> "$GITHUB_PATH"
    - name: Give git an identity
      shell: bash
      run: |
        git config user.name > /dev/null || git config user.name "github-actions[bot]"
        git config user.email > /dev/null || git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
