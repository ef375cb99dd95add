from dayzero.cli.main import main

main()
