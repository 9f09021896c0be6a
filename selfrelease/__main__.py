from selfrelease.cli.main import main

main()
