cmake_minimum_required(VERSION 3.20)
project(draft NONE)
install(FILES data.txt DESTINATION share/draft)
