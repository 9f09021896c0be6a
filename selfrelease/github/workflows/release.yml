{% import "steps.yml" as steps %}
# Gates each push to rc/**. GitHub takes this file from the default branch, never from the candidate.
name: selfrelease release

on: # zizmor: ignore[dangerous-triggers] the job that can write runs no code of the candidate's
  workflow_run:
    workflows: [selfrelease signal]
    types: [completed]
  workflow_dispatch:
    inputs:
      branch:
        description: The candidate, such as rc/keep-digits
        required: true
      approve:
        description: Its commit id, to vouch for what the gate cannot test
      not_secret:
        description: Each FILE:LINE that only looks like a credential, with spaces between

permissions: {}

concurrency:
  group: selfrelease-main
  queue: max

env:
  BRANCH: ${{ inputs.branch || github.event.workflow_run.head_branch }}

jobs:
  evaluate:
    # A fork can run a workflow of the same name.
    if: >-
      github.event_name == 'workflow_dispatch' ||
      (github.event.workflow_run.event == 'push' &&
      github.event.workflow_run.head_repository.full_name == github.repository)
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
<< steps.checkout(main, false) >>
<< steps.install(action, true) >>
      - name: Run the cases
        env:
          APPROVE: ${{ inputs.approve }}
          NOT_SECRET: ${{ inputs.not_secret }}
<< steps.passed(variables) >>
        run: |
          read -ra places << "<<<" >> "$NOT_SECRET"
          selfrelease gate --dry-run --out "$RUNNER_TEMP/results" --html "$RUNNER_TEMP/results/report.html" \
            ${APPROVE:+--approve "$APPROVE"} "${places[@]/#/--not-secret=}" -- "$BRANCH" \
            || test -e "$RUNNER_TEMP/results/verdict.json"
<< steps.upload() >>

  apply:
    needs: evaluate
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
<< steps.checkout(main, true) >>
<< steps.install(action, false) >>
<< steps.download() >>
      - name: Promote or discard
        run: selfrelease apply "$RUNNER_TEMP/results" --candidate "origin/$BRANCH" --push origin --github
