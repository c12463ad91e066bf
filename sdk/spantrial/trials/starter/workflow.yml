name: spantrial

on: pull_request

permissions:
  contents: read
  pull-requests: write # for the comment

concurrency: # so that an older run cannot write the comment last
  group: spantrial-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    defaults:
      run:
        shell: bash # with pipefail, so that `| tee` keeps the exit code
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # the token can comment, and the agent has no use for it
      - uses: actions/setup-python@v6
        with:
          python-version: "@PYTHON@" # the baseline's: graders' fingerprints depend on it
      - name: Install
        # spantrial is on no package index. Set this repository variable to a git+https URL or a wheel's path.
        env:
          SPANTRIAL_SOURCE: ${{ vars.SPANTRIAL_SOURCE }}
        run: |
          python -m pip install "${SPANTRIAL_SOURCE:?set this repository variable to where pip can get spantrial}"
          if [ -f requirements.txt ]; then python -m pip install -r requirements.txt; fi
      - name: Run the tasks
        # Give the agent its keys here, under `env:`, from the repository's secrets.
        run: spantrial run --config spantrial.yaml
      - name: Check against the baseline
        # Exits with 1 for a regression and 2 when it cannot tell. Add --observe to report without blocking.
        run: |
          spantrial baseline check --config spantrial.yaml --format markdown \
            --output evals/results/check.xml | tee -a "$GITHUB_STEP_SUMMARY" "$RUNNER_TEMP/report.md"
      - name: Comment on the pull request
        # A fork's token can only read, so there the report is in the job's summary alone.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        continue-on-error: true # the check alone is the gate
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          MARKER: "<!-- spantrial report -->"
        # The report holds users' words, so it goes from file to file and never through the shell.
        run: |
          cd "$RUNNER_TEMP"
          [ -s report.md ] || echo "### No verdict: the run or its check ended in an error" > report.md
          {
            echo "$MARKER"
            # A comment holds 65,536 characters. Whole lines are kept, so that no escape is cut in two.
            LC_ALL=C awk '(size += length($0) + 1) > 60000 { print "\nThe rest is in the summary of the run."; exit } 1' report.md
            printf '\n[The run](%s) for %s\n' "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID" "$COMMIT"
          } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          earlier=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq \
            '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id')
          if [ -n "$earlier" ]; then
            gh api --silent --method PATCH "$issues/comments/${earlier%%$'\n'*}" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field body=@comment.md
          fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: spantrial-results
          path: evals/results/
