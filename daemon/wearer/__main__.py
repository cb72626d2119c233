from wearer.cli import main

main()
