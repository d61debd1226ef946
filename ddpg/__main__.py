from ddpg.cli import program

if __name__ == "__main__":
    program()
