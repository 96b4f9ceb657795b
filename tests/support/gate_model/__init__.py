"""Random sequences of commands and of a person's own steps, judged by the gate's five questions.

Each piece of work is a file with a name of its own, such as `f120.good`, whose content repeats it. So the
names in a tree say whose work it holds, and the suffix says how the reviewer and the checks treat it.

    agents.py     the scripted writer, reviewer, check and hook, and the ledger that they keep
    world.py      the repository, its remote and the commands that run in it
    model.py      what the ledger and the person's steps say about each source of work
    questions.py  the rules, which compare the model with what git holds after a command
    steps.py      what a step is, and how one is drawn
    commands.py   the steps that call the harness; a new verb gets its step here
    person.py     the steps that a person takes with git, an editor or GitHub
    sequences.py  playing, printing and shrinking a sequence
"""
