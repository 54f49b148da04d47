"""Define the commands, in one module for each section of --help.

A command imports the engine only when it runs, so that start-up is quick.
"""

# This maps each module to its title and its commands. The command NAME is the module's function NAME_command.
SECTIONS = {
    "builds": ("Build and check", ("build", "plan", "fetch", "verify", "clean", "doctor")),
    "questions": ("Find out", ("why", "log", "report", "list", "targets", "graph")),
    "development": ("Use and develop", ("env", "run", "develop", "shell", "test")),
    "manifests": ("Keep your own manifest", ("init", "pin", "patch", "lock", "schema")),
    "shipping": ("Ship", ("package", "install", "repro")),
    "nightlies": ("Follow branches", ("nightly", "bisect")),
    "machines": ("Set up", ("cache", "worker", "completion", "help")),
}
COMMANDS = {name: module for module, (_, names) in SECTIONS.items() for name in names}
