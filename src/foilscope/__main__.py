"""Run the command as `python -m foilscope`."""

from foilscope.cli import main

main(prog_name="foilscope")
