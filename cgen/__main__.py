from cgen._tools.cli import main

main()
