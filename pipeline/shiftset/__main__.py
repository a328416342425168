from shiftset.cli import main

main()
