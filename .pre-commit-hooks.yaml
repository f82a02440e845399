- id: cachelet-check
  name: cachelet check
  description: Check cachelet's config and the workloads' annotations on each machine. Give the flags in `args`.
  language: python
  entry: cachelet check
  types_or: [yaml, json]
  # A change to the config can break any workload, so all are checked, not only the changed files.
  pass_filenames: false
