version: v2
modules:
  - path: proto
lint:
  # KubeMQ's SDKs fix the names, so the rules on naming cannot apply.
  use:
    - MINIMAL
  except:
    - PACKAGE_DIRECTORY_MATCH
