main: main
