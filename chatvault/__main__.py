from chatvault.cli.main import run

run()
