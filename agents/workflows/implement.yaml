description: Research, plan, then write.
steps:
  - agent: researcher
    prompt: |
      Find the code and the tests that this task concerns:

      {task}
  - agent: planner
    prompt: |
      {task}

      One writer will do all of it, in the order that you give. A researcher found:
      {previous}
  - agent: implementer
    prompt: |
      {task}

      Follow this plan, all of it:
      {previous}
