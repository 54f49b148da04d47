from rockbuild.cli.main import main

main()
