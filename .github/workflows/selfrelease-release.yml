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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: "main"
          fetch-depth: 0
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] from the checkout above
      # Unless `dependencies` names your lock file, install your agent's packages here.
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: .git/selfrelease/cache
          key: selfrelease-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: selfrelease-
      - name: Run the cases
        env:
          APPROVE: ${{ inputs.approve }}
          NOT_SECRET: ${{ inputs.not_secret }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          ANTHROPIC_AUTH_TOKEN: ${{ secrets.ANTHROPIC_AUTH_TOKEN }}
          ANTHROPIC_BASE_URL: ${{ vars.ANTHROPIC_BASE_URL }}
          AZURE_OPENAI_API_KEY: ${{ secrets.AZURE_OPENAI_API_KEY }}
          AZURE_OPENAI_ENDPOINT: ${{ vars.AZURE_OPENAI_ENDPOINT }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          GOOGLE_API_KEY: ${{ secrets.GOOGLE_API_KEY }}
          GOOGLE_GEMINI_BASE_URL: ${{ vars.GOOGLE_GEMINI_BASE_URL }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_API_VERSION: ${{ vars.OPENAI_API_VERSION }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
          SELFRELEASE_MODEL: ${{ vars.SELFRELEASE_MODEL }}
        run: |
          read -ra places <<< "$NOT_SECRET"
          selfrelease gate --dry-run --out "$RUNNER_TEMP/results" --html "$RUNNER_TEMP/results/report.html" \
            ${APPROVE:+--approve "$APPROVE"} "${places[@]/#/--not-secret=}" -- "$BRANCH" \
            || test -e "$RUNNER_TEMP/results/verdict.json"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results
          path: ${{ runner.temp }}/results
          overwrite: true

  apply:
    needs: evaluate
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: "main"
          fetch-depth: 0
          persist-credentials: true
          ssh-key: ${{ secrets.SELFRELEASE_DEPLOY_KEY }} # if a ruleset protects main; else the job's token
      - uses: ./ # zizmor: ignore[self-repository] from the checkout above
        with:
          sandbox: "false"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: results
          path: ${{ runner.temp }}/results
      - name: Promote or discard
        run: selfrelease apply "$RUNNER_TEMP/results" --candidate "origin/$BRANCH" --push origin --github
