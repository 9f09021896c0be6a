{% import "steps.yml" as steps %}
# Gives each pull request a verdict, and moves nothing. Make the job `verdict` a required check.
name: selfrelease check

on:
  pull_request:
    branches: [<< main >>]
    types: [opened, reopened, synchronize, labeled]
  merge_group:

permissions: {}

concurrency:
  group: selfrelease-check-${{ github.ref }}

env:
  COMMIT: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha }}

jobs:
  evaluate:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
<< steps.checkout("${{ env.COMMIT }}", false) >>
      - name: Work from main
        env:
          MAIN: << main >>
        run: git switch --detach "origin/$MAIN"
<< steps.install(action, true) >>
      - name: Run the cases
        env:
          # The label approves the commit that it is put on. What is in the queue has passed this check.
          APPROVED: ${{ (github.event.label.name == 'selfrelease-approved' || github.event_name == 'merge_group') && 'yes' || '' }}
<< steps.passed(variables) >>
        run: |
          selfrelease gate --check --dry-run --out "$RUNNER_TEMP/results" --html "$RUNNER_TEMP/results/report.html" \
            ${APPROVED:+--approve "$COMMIT"} "$COMMIT" || test -e "$RUNNER_TEMP/results/verdict.json"
<< steps.upload() >>

  verdict:
    needs: evaluate
    if: always() # a required check that is skipped would count as passed
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      pull-requests: write
    steps:
<< steps.checkout(main, true).rpartition("\n")[0] >>
<< steps.install(action, false) >>
<< steps.download() >>
      - name: Record and report
        env:
          GITHUB_TOKEN: ${{ github.token }}
          # A fork's token, or Dependabot's, cannot push the record.
          REMOTE: ${{ (github.event_name == 'merge_group' || (github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]')) && 'origin' || '' }}
        run: |
          git fetch origin "$COMMIT"
          selfrelease apply "$RUNNER_TEMP/results" --check --candidate "$COMMIT" ${REMOTE:+--push "$REMOTE"} --github
