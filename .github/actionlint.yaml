paths:
  .github/workflows/*.yml:
    ignore:
      # actionlint 1.7.12 is older than this key.
      - unexpected key "queue" for "concurrency" section
