# The site's navigation. A page that is missing here fails `ci/test --docs`.
root: README
subtrees:
  - caption: Start here
    entries:
      - file: docs/index
      - file: docs/getting-started
      - file: docs/from-therock
  - caption: Guides
    entries:
      - file: docs/application
      - file: docs/developing
      - file: docs/packaging
      - file: docs/nightlies
      - file: docs/adding-a-component
  - caption: Using ROCm
    entries:
      - file: docs/gpu-setup
      - file: docs/gpu-checks
      - file: docs/compilers
      - file: docs/programs
      - file: docs/sanitizers
  - caption: What can be built
    entries:
      - file: docs/releases
      - file: docs/default-release
      - file: docs/amd-releases
  - caption: Using rockbuild
    entries:
      - file: docs/commands
      - file: docs/manifests
      - file: docs/sharing
      - file: docs/resources
      - file: docs/performance
      - file: docs/security
  - caption: Reference
    entries:
      - file: docs/reference/commands
      - file: docs/reference/settings
      - file: docs/reference/manifest-keys
      - file: docs/reference/errors
      - file: docs/package-formats
      - file: docs/nightly-storage
      - file: docs/python-api
      - file: CHANGELOG
  - caption: Changing rockbuild
    entries:
      - file: CONTRIBUTING
      - file: docs/architecture
      - file: tests/simulator/README
