description: Research and plan, and change nothing.
steps:
  - agent: researcher
    prompt: |
      Find the code and the tests that this task concerns:

      {task}
  - agent: planner
    prompt: |
      {task}

      A researcher found:
      {previous}
