version: v2
lint:
  use:
    - STANDARD
  except:
    # RunStream carries the messages of Run.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
  # These protocols fix their names.
  ignore: [grpc]
  ignore_only:
    ENUM_VALUE_PREFIX: [inference]
    ENUM_ZERO_VALUE_SUFFIX: [inference]
    PACKAGE_VERSION_SUFFIX: [inference]
