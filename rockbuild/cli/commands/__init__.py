"""Define the commands, in one module for each section of --help.

A command imports the engine only when it runs, so that start-up is quick.
"""

# This maps each module to its title and its commands. The command NAME is the module's function NAME_command.
SECTIONS = {
    "builds": ("Build and check", ("build", "plan", "fetch", "verify", "clean", "doctor")),
    "questions": ("Get information", ("why", "log", "report", "list", "targets", "graph")),
    "development": ("Use and change ROCm", ("env", "run", "develop", "shell", "test")),
    "manifests": ("Keep your own manifest", ("init", "pin", "patch", "lock", "schema")),
    "shipping": ("Package and install", ("package", "install", "repro")),
    "nightlies": ("Run nightly builds", ("nightly", "bisect")),
    "machines": ("Set up this machine", ("cache", "worker", "completion", "help")),
}
COMMANDS = {name: module for module, (_, names) in SECTIONS.items() for name in names}
