version: v2
lint:
  use:
    - STANDARD
  ignore:
    # Its names are fixed by gRPC.
    - grpc
  ignore_only:
    # Verdicts and components are printed in JSON as bare words: "IDENTICAL", "GRADIENT".
    ENUM_VALUE_PREFIX:
      - twinrun/v1/diff.proto
      - twinrun/v1/report.proto
breaking:
  use:
    - FILE
