from foilscope.cli import main

main(prog_name="foilscope")
