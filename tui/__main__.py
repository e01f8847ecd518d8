from svigil.tui.cli import main

main(prog_name="svigil")
