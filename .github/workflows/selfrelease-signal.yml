# A push runs the branch's own copy of this file, so all that it does is wake main's selfrelease-release.yml.
name: selfrelease signal

on:
  push:
    branches: ["rc/**"]

permissions: {}

jobs:
  signal:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - run: "true"
