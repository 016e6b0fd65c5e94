name: Interrupted
contains: "Yes"
cases:
  - prompt: One?
  - prompt: Two?
  - prompt: HANG?
  - prompt: Four?
