// Package oncetest gives tests and examples a real MongoDB replica set and a real RabbitMQ broker.
//
// In a test, [Database] and [AMQPURL] need no set-up. In a program, use [StartMongo] and [StartRabbit].
// Servers that the package starts listen on loopback, keep their data in temporary folders, and die with the
// process that started them.
package oncetest
