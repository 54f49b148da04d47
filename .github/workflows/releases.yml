name: releases
on:
  schedule:
    - cron: "43 3 * * 6"
  workflow_dispatch:
permissions:
  contents: read
concurrency: releases
jobs:
  prove:
    # A whole release outgrows a hosted runner's six hours and its disk. Name a larger one in this variable.
    runs-on: ${{ vars.RELEASE_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 2880
    strategy:
      fail-fast: false
      matrix:
        release: [rocm-6.4.3, rocm-7.2.3]
    env:
      RELEASE: ${{ matrix.release }}
    steps:
      - uses: actions/checkout@v4
      - name: Allow the sandbox
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/rockbuild
          key: release-${{ matrix.release }}-${{ github.run_id }}
          restore-keys: release-${{ matrix.release }}-
      # On a hosted runner it stops in time to save the cache, from which the next run goes on.
      - run: ci/prove "$RELEASE" gfx942 --require-sandbox
        timeout-minutes: ${{ vars.RELEASE_RUNNER && 2820 || 330 }}
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/rockbuild
          key: release-${{ matrix.release }}-${{ github.run_id }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.release }}
          path: |
            manifests/proven/${{ matrix.release }}.toml
            build/${{ matrix.release }}/logs
