<?xml version="1.0" encoding="UTF-8"?>
<mycat:server xmlns:mycat="http://io.mycat/">
	<system>
		<property name="bindIp">127.0.0.1</property>
		<property name="serverPort">{port}</property>
		<property name="managerPort">{manager_port}</property>
		<property name="maxPacketSize">64M</property>
		<property name="sslCert">{certificate}</property>
		<property name="sslKey">{key}</property>
	</system>
	<user name="{user}">
		<property name="password">{password}</property>
		<property name="schemas">{database}</property>
	</user>
</mycat:server>
