from llmperf.cli.console import AddCommand


def add_commands(command: AddCommand) -> None:
    pass
