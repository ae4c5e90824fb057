# Checks the public API: run `buf lint` in this folder.
version: v2
modules:
  - path: .
    excludes:
      - rankband_protos/internal
lint:
  use:
    - STANDARD
  except:
    # The folder is named for the Python package, as `rankband` is the client library.
    - PACKAGE_DIRECTORY_MATCH
breaking:
  use:
    - FILE
