// Tidemark on Flex Consumption, with one managed identity for everything that it reaches.
// The lake and the database exist already. docs/guides/deploy.md has the steps.

import { roles } from 'modules/roles.bicep'
import { lakesOf, settingsOf } from 'modules/source.bicep'

@description('URL of a Synapse Link container (no SAS), a Fabric lakehouse or a Dataverse environment. Empty where each profile has its own.')
param source string = ''

@description('The same for each [profile.NAME] of tidemark.toml, as names and URLs.')
param profileSources object = {}

@description('Azure SQL server: its short name or its full host name.')
param sqlServer string

@description('Database on that server.')
param sqlDatabase string

@description('Name of the function app, its identity and its database user. Must be unique across Azure.')
@minLength(2)
@maxLength(32)
param name string = 'tidemark-${uniqueString(resourceGroup().id)}'

@description('Region of the new resources. It must offer Flex Consumption.')
param location string = resourceGroup().location

@description('Resource group of the lakes\' storage accounts.')
param lakeResourceGroup string = resourceGroup().name

@description('Subscription of the lakes\' storage accounts.')
param lakeSubscriptionId string = subscription().subscriptionId

@description('When the timer fires: six CRON fields, seconds first, in UTC.')
param schedule string = '0 */5 * * * *'

@description('Also sync as soon as a folder closes. Turn on only after the code is deployed. Ignored for Fabric and Dataverse.')
param blobTrigger bool = false

@description('Target schema. Empty leaves the choice to tidemark.toml.')
param schema string = ''

@description('Tables, separated by commas. Empty leaves the choice to tidemark.toml.')
param tables string = ''

@description('Spread tables over instances through a queue. Empty leaves the choice to tidemark.toml.')
@allowed(['', 'true', 'false'])
param fanOut string = ''

@description('Where batches are staged. Empty leaves the choice to tidemark.toml.')
@allowed(['', 'table', 'tempdb'])
param staging string = ''

@description('Further app settings, as names and text values. Each deployment replaces all app settings.')
@secure()
param extraSettings object = {}

@description('Memory of one instance, in MB. The Functions host shares it, and it also sets the cores: one for 2048.')
@allowed([512, 2048, 4096])
param instanceMemoryMB int = 2048

@description('Most instances that the app may scale out to. With fanOut, each syncs up to three tables at once.')
@minValue(1)
@maxValue(1000)
param maximumInstanceCount int = 4

@description('Resource id of a subnet delegated to Microsoft.App/environments, for a lake or database behind a firewall. Register the provider Microsoft.App in the subscription first.')
param subnetId string = ''

@description('Address to which alerts are mailed. With neither this nor alertWebhook, no alert is made.')
param alertEmail string = ''

@description('URL to which alerts are posted, in the common alert schema of Azure Monitor.')
@secure()
param alertWebhook string = ''

var lakes = lakesOf(source, profileSources)
var useBlobTrigger = blobTrigger && !empty(lakes)

var sqlHost = contains(sqlServer, '.') ? sqlServer : '${sqlServer}${environment().suffixes.sqlServerHostname}'
var storageSuffix = environment().suffixes.storage

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {
  name: name
  location: location
}

// The Functions host's own account: the package, function keys, the timer's lease and the queue of tables.
resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: 'tidemark${uniqueString(resourceGroup().id, name)}'
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowBlobPublicAccess: false
    allowSharedKeyAccess: false
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource blobs 'blobServices' = {
    name: 'default'

    resource packages 'containers' = {
      name: 'packages'
    }
  }
}

resource storageRoles 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in [roles.blobDataOwner, roles.queueDataContributor, roles.tableDataContributor]: {
    name: guid(storage.id, identity.id, role)
    scope: storage
    properties: {
      roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
      principalId: identity.properties.principalId
      principalType: 'ServicePrincipal'
    }
  }
]

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: '${name}-logs'
  location: location
  properties: {
    sku: { name: 'PerGB2018' }
    retentionInDays: 30
  }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: {
    Application_Type: 'web'
    WorkspaceResourceId: workspace.id
    // With this, the connection string is an address and no longer a credential.
    DisableLocalAuth: true
  }
}

resource insightsRole 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(insights.id, identity.id, roles.metricsPublisher)
  scope: insights
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.metricsPublisher)
    principalId: identity.properties.principalId
    principalType: 'ServicePrincipal'
  }
}

module lakeAccess 'modules/lake-access.bicep' = [
  for (lake, n) in lakes: {
    name: '${name}-lake-access-${n}'
    scope: resourceGroup(lakeSubscriptionId, lakeResourceGroup)
    params: {
      accountName: lake.account
      containerName: lake.container
      principalId: identity.properties.principalId
    }
  }
]

var hostSettings = {
  AzureWebJobsStorage__blobServiceUri: 'https://${storage.name}.blob.${storageSuffix}'
  AzureWebJobsStorage__queueServiceUri: 'https://${storage.name}.queue.${storageSuffix}'
  AzureWebJobsStorage__tableServiceUri: 'https://${storage.name}.table.${storageSuffix}'
  AzureWebJobsStorage__credential: 'managedidentity'
  AzureWebJobsStorage__clientId: identity.properties.clientId
  APPLICATIONINSIGHTS_CONNECTION_STRING: insights.properties.ConnectionString
  APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD;ClientId=${identity.properties.clientId}'
  // Alerts rest on single log lines, which sampling could drop.
  AzureFunctionsJobHost__logging__applicationInsights__samplingSettings__isEnabled: 'false'
  // The host takes this name with dots or underscores; only underscores are safe on Linux.
  AzureWebJobs_folder_ready_Disabled: useBlobTrigger ? 'false' : 'true'
}

var tidemarkSettings = {
  AZURE_CLIENT_ID: identity.properties.clientId
  TIDEMARK_SOURCE: source
  TIDEMARK_TARGET: 'Server=tcp:${sqlHost},1433;Database=${sqlDatabase};Authentication=Active Directory Managed Identity'
  TIDEMARK_SCHEDULE: schedule
  TIDEMARK_SCHEMA: schema
  TIDEMARK_TABLES: tables
  TIDEMARK_FAN_OUT: fanOut
  TIDEMARK_STAGING: staging
}

// App settings beat tidemark.toml, so those without a value are left out.
var appSettings = filter(
  items(union(hostSettings, tidemarkSettings, settingsOf(profileSources), extraSettings)),
  setting => !empty(string(setting.value))
)

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp,linux'
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identity.id}': {} }
  }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    // Key Vault references would otherwise ask for a system-assigned identity, which the app lacks.
    keyVaultReferenceIdentity: identity.id
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    siteConfig: {
      minTlsVersion: '1.2'
      appSettings: map(appSettings, setting => { name: setting.key, value: string(setting.value) })
    }
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      scaleAndConcurrency: {
        instanceMemoryMB: instanceMemoryMB
        maximumInstanceCount: maximumInstanceCount
      }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${storage.properties.primaryEndpoints.blob}${storage::blobs::packages.name}'
          authentication: {
            type: 'UserAssignedIdentity'
            userAssignedIdentityResourceId: identity.id
          }
        }
      }
    }
  }
  dependsOn: [storageRoles, insightsRole, lakeAccess]
}

module folderEvents 'modules/folder-events.bicep' = [
  for (lake, n) in lakes: if (useBlobTrigger) {
    name: '${name}-folder-events-${n}'
    scope: resourceGroup(lakeSubscriptionId, lakeResourceGroup)
    params: {
      accountName: lake.account
      containerName: lake.container
      // Two containers of one account need two names.
      subscriptionName: n == 0 ? app.name : '${app.name}-${n}'
      functionId: resourceId('Microsoft.Web/sites/functions', app.name, 'folder_ready')
    }
  }
]

module alerts 'modules/alerts.bicep' = if (!empty(alertEmail) || !empty(alertWebhook)) {
  name: '${name}-alerts'
  params: {
    name: name
    location: location
    insightsId: insights.id
    schedule: schedule
    email: alertEmail
    webhook: alertWebhook
  }
}

@description('The function app and its identity. grants.sql needs this name.')
output name string = app.name

@description('Where the routes status, sync_now and wake are.')
output url string = 'https://${app.properties.defaultHostName}'

@description('Application id of the identity, for a Dataverse application user.')
output clientId string = identity.properties.clientId
