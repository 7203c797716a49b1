from reflexi.cli.app import main

main()
